"""Inference services, checked against their pools and rendered."""

from gpuyard.render.services.plan import Footprint, ServicePlan, plan_service
from gpuyard.render.services.supply import Surroundings
from gpuyard.render.services.together import clashes

__all__ = ["Footprint", "ServicePlan", "Surroundings", "clashes", "plan_service"]
