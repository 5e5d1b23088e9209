"""A simulated drive of an articulated slurry shield: its log, and the truth behind the log."""

from shieldcast.simulator.conditions import Conditions, draw_conditions
from shieldcast.simulator.drive import SimulatedDrive, simulate
from shieldcast.simulator.ground import (
    STRATA,
    Case,
    HighRatio,
    Soil,
    Stratum,
    WetGround,
    draw_strata,
)
from shieldcast.simulator.grouting import GroutOrder
from shieldcast.simulator.lining import Surveying
from shieldcast.simulator.machine import Machine, draw_machine
from shieldcast.simulator.operator import Display, HumanOperator, Operator, Settings
from shieldcast.simulator.route import Route

__all__ = [
    "STRATA",
    "Case",
    "Conditions",
    "Display",
    "GroutOrder",
    "HighRatio",
    "HumanOperator",
    "Machine",
    "Operator",
    "Route",
    "Settings",
    "SimulatedDrive",
    "Soil",
    "Stratum",
    "Surveying",
    "WetGround",
    "draw_conditions",
    "draw_machine",
    "draw_strata",
    "simulate",
]
