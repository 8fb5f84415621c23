"""Direct access to a gallery's tables, and ROIs that are labeled as if they were scanned."""

from dataclasses import replace

from sqlalchemy import text

from tests.support.palms import create_palm_roi


def execute_sql(gallery, statement, **parameters):
    """Execute `statement` without changing the revision, and return its rows if it has any."""
    with gallery.database.begin_write() as connection:
        result = connection.execute(text(statement), parameters)
        return result.all() if result.returns_rows else None


def flip_bit(gallery, table, column, condition):
    """Flip one bit of the only ciphertext in `table` that satisfies `condition`."""
    ((ciphertext,),) = execute_sql(gallery, f"SELECT {column} FROM {table} WHERE {condition}")
    corrupted = bytearray(ciphertext)
    corrupted[len(corrupted) // 2] ^= 1
    statement = f"UPDATE {table} SET {column} = :content WHERE {condition}"
    execute_sql(gallery, statement, content=bytes(corrupted))


def create_scanned_palm(person_seed, pose_seed, hand):
    return replace(
        create_palm_roi(person_seed, pose_seed), hand=hand, origin=f"{person_seed} {pose_seed}"
    )


def count_samples_by_name(gallery):
    return {person.name: len(person.samples) for person in gallery.people()}
