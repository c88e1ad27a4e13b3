"""Scheduled etcd snapshots."""

from pydantic import Field

from gpuyard.site.fields import CronSchedule, Model, SecretRef, Text, Whole


class S3(Model):
    endpoint: Text = Field(description="The service's host name, with a port if it needs one.")
    bucket: Text = Field(description="The bucket.")
    folder: Text | None = Field(None, description="A folder in it.")
    region: Text | None = Field(None, description="The bucket's region.")
    access_key: SecretRef | None = Field(
        None, description="The key's ID; without one, the host's own identity is used."
    )
    secret_key: SecretRef | None = Field(None, description="The key.")


class Snapshots(Model):
    schedule: CronSchedule = Field("0 */12 * * *", description="When each server takes one.")
    keep: Whole = Field(5, ge=1, description="How many are kept, on each server and in S3.")
    s3: S3 | None = Field(None, description="Also copies them there.")
