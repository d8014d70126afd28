"""vSphere's faults, with the fields that their types require."""

from typing import Any

from pyVmomi import VmomiSupport, vim, vmodl


def named_fault(name: str, message: str, file: str) -> Any:
    fault = getattr(vim.fault, name)(msg=message)
    fillers = {str: "", int: 0, vim.Task: vim.Task("task-0")}
    for field in fault._GetPropertyList():
        if not field.flags & VmomiSupport.F_OPTIONAL and field.type in fillers:
            setattr(fault, field.name, file if field.name == "file" else fillers[field.type])
    return fault


def file_fault(file: str) -> Any:
    return vim.fault.FileFault(file=file, msg=f"Error caused by file {file}")


def file_locked(file: str) -> Any:
    return vim.fault.FileLocked(file=file, msg=f"Unable to access file {file} since it is locked")


def invalid_argument(name: str) -> Any:
    message = f"A specified parameter was not correct: {name}"
    return vmodl.fault.InvalidArgument(invalidProperty=name, msg=message)
