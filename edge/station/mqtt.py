"""[mqtt]"""

from edge.settings import Settings


class MqttSettings(Settings):
    pass
