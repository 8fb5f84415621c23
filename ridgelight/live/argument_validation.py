"""Error reporting for public pydantic dataclasses, which also accept positional arguments."""

import inspect
from typing import Any, Self

from pydantic import ModelWrapValidatorHandler, ValidationError, model_validator
from pydantic_core import ArgsKwargs

from ridgelight_core.models import convert_validation_error


class ArgumentValidationMixin:
    """Makes a pydantic dataclass raise an `InputError` that names the invalid parameter."""

    @model_validator(mode="wrap")
    @classmethod
    def _validate_arguments(cls, arguments: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(arguments, ArgsKwargs):
            # Pydantic would report a positional argument by its index.
            binding = inspect.signature(cls).bind(*arguments.args, **arguments.kwargs or {})
            arguments = ArgsKwargs((), binding.arguments)
        try:
            return validate(arguments)
        except ValidationError as error:
            raise convert_validation_error(error, cls.__name__) from None
