"""[storage]: how much the records may take."""

from edge.settings import Settings


class StorageSettings(Settings):
    pass
