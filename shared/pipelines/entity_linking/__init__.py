"""Entity linking: find the mentions in a text, retrieve documents for each, and read them to pick one."""

from .pipeline import EntityLinking

PIPELINE = EntityLinking
