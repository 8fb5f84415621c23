"""The real firmware under simavr, wired to an emulated GenICam camera and GenTL producer."""
