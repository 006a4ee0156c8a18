"""The saved model format and its migrations."""

from nidaug.storage.model_directory import Storable
from nidaug.storage.serialization import initialize_missing_fields, stored

__all__ = ["Storable", "initialize_missing_fields", "stored"]
