"""The ways in which a pool's GPUs can be shared."""

from typing import Annotated

from pydantic import Field, TypeAdapter

from gpuyard.site.fields import Model, Text, Whole, read_with


class TimeSlicing(Model):
    replicas: Whole = Field(ge=2, le=1000, description="How many pods take turns on each GPU or MIG device.")


class Mps(Model):
    replicas: Whole = Field(ge=2, le=48, description="Into how many equal shares each GPU is split.")


class MigDevices(Model):
    devices: tuple[Annotated[Whole, Field(ge=0)], ...] = Field(min_length=1, description="GPUs, by index from 0.")
    profiles: dict[Text, Annotated[Whole, Field(ge=1)]] = Field(
        min_length=1, description="How many MIG devices of each profile every one of them gets."
    )


def _name_or_devices(value: object) -> str | tuple[MigDevices, ...]:
    return value if isinstance(value, str) else TypeAdapter(tuple[MigDevices, ...]).validate_python(value)


Mig = Annotated[str | tuple[MigDevices, ...], read_with(_name_or_devices)]
