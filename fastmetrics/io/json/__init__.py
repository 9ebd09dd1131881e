"""A streaming, validating scanner for huge JSON arrays of records. Other JSON goes to msgspec."""
