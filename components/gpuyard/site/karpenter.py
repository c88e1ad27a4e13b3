"""A pool whose nodes Karpenter launches. The bounds are those of the karpenter.sh/v1 NodePool."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gpuyard.site.fields import (
    DNS_NAME,
    CronSchedule,
    Duration,
    DurationOrNever,
    Model,
    ObjectName,
    Quantity,
    Text,
    Whole,
    matching,
)
from gpuyard.site.findings import Invalid
from gpuyard.site.labels import LabelKey, LabelValue, Taint

Kind = Annotated[Text, matching(r"[A-Z][A-Za-z0-9]*", "not a kind", "Write one such as EC2NodeClass")]


class NodeClassRef(Model):
    group: Annotated[
        Text, matching(DNS_NAME, "not an API group", "Write one such as karpenter.k8s.aws, without a version")
    ] = Field(description="The provider's API group.")
    kind: Kind = Field(description="The provider's kind of NodeClass.")
    name: ObjectName = Field(description="The NodeClass's name.")


class Requirement(Model):
    key: LabelKey = Field(description="A node label.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"] = Field(
        description="How the label is compared."
    )
    values: tuple[LabelValue, ...] = Field((), description="What it is compared with.")
    min_values: Whole | None = Field(None, ge=1, le=50, description="The fewest distinct values to choose among.")

    @model_validator(mode="after")
    def _values_fit_operator(self) -> Self:
        if self.operator in ("In", "NotIn") and not self.values:
            raise Invalid(f"{self.operator} needs values", "List at least one")
        if self.operator in ("Exists", "DoesNotExist") and self.values:
            raise Invalid(f"{self.operator} takes no values", "Remove them, or use In or NotIn")
        if self.operator[0] in "GL" and not (len(self.values) == 1 and self.values[0].isdigit()):
            raise Invalid(f"{self.operator} compares with one whole number", 'Write it as in values: ["4"]')
        if self.operator == "In" and (self.min_values or 0) > len(self.values):
            raise Invalid("minValues is more than the number of values", "Lower it, or list more values")
        return self


class Budget(Model):
    nodes: Annotated[Text, matching(r"(100|\d\d?)%|\d+", "not a count or a percentage", 'Write "2" or 10%')] = Field(
        description="How many nodes may be disrupted at once."
    )
    schedule: CronSchedule | None = Field(None, description="When the budget starts to apply, in UTC.")
    duration: Annotated[Text, matching(r"\d+h(\d+m)?|\d+m", "not hours and minutes", "Write 8h or 1h30m")] | None = (
        Field(None, description="How long it applies.")
    )
    reasons: tuple[Literal["Empty", "Underutilized", "Drifted"], ...] = Field((), description="By default, all.")

    @model_validator(mode="after")
    def _whole_window(self) -> Self:
        if (self.schedule is None) != (self.duration is None):
            raise Invalid("schedule and duration go together", "Give both, or neither")
        if len(set(self.reasons)) < len(self.reasons):
            raise Invalid("a reason is listed twice", "List each once")
        return self


class Disruption(Model):
    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"] = Field(
        "WhenEmpty", description="Only WhenEmpty never evicts a running job."
    )
    consolidate_after: DurationOrNever = Field("10m", description="How long a node is left alone after a pod event.")
    budgets: tuple[Budget, ...] = Field((), max_length=50, description="Karpenter's default is 10% of the nodes.")


class KarpenterSource(Model):
    node_class_ref: NodeClassRef | None = Field(None, description="A NodeClass that someone else manages.")
    node_class: ObjectName | None = Field(None, description="One of the site's `karpenter.nodeClasses`.")
    instance_types: tuple[LabelValue, ...] = Field((), description="The types that may be launched.")
    requirements: tuple[Requirement, ...] = Field((), max_length=99, description="Further constraints on nodes.")
    limits: dict[LabelKey, Quantity] = Field({}, description="The most that the pool's nodes may add up to.")
    disruption: Disruption = Field(default_factory=Disruption, description="When nodes may be removed.")
    expire_after: DurationOrNever = Field("Never", description="The age at which a node goes, busy or not.")
    termination_grace_period: Duration | None = Field(None, description="The longest that a node may drain.")
    weight: Whole | None = Field(None, ge=1, le=100, description="Heavier pools are tried first.")
    startup_taints: tuple[Taint, ...] = Field((), description="Taints that some agent removes. Cilium's is derived.")
