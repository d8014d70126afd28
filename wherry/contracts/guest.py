"""The activities that convert a guest, and that prove it to be up."""

from wherry.contracts.base import ActivityDef
from wherry.contracts.imports import CopyInput, ImportInput, ResolvedImport
from wherry.resources.guest import ConversionStatus
from wherry.resources.models import Model

CONVERSION_INTERRUPTED = "ConversionInterrupted"


class Converted(Model):
    resolved: ResolvedImport
    """With the devices and the firmware that the guest was found to need."""
    status: ConversionStatus


TRY_CONVERSION_POD = ActivityDef("TryConversionPod", ImportInput, type(None))
CONVERT_GUEST = ActivityDef("ConvertGuest", CopyInput, Converted)
CHECK_GUEST = ActivityDef("CheckGuest", ImportInput, list[str])
