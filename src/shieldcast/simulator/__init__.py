"""A simulated drive of an articulated slurry shield: its log, and the truth behind the log."""

from shieldcast.simulator.drive import SimulatedDrive, simulate
from shieldcast.simulator.ground import STRATA, Stratum
from shieldcast.simulator.machine import Machine
from shieldcast.simulator.operator import Display, HumanOperator, Operator, Settings
from shieldcast.simulator.route import Route

__all__ = [
    "STRATA",
    "Display",
    "HumanOperator",
    "Machine",
    "Operator",
    "Route",
    "Settings",
    "SimulatedDrive",
    "Stratum",
    "simulate",
]
