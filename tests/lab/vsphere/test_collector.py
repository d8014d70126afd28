"""The property collector refuses what vCenter refuses, and pages as it is asked to."""

import pytest
from pyVmomi import vim, vmodl

Collector = vmodl.query.PropertyCollector


def retrieve(content, paths, most=None):
    view = content.viewManager.CreateContainerView(content.rootFolder, [vim.VirtualMachine], True)
    inside = Collector.TraversalSpec(type=vim.view.ContainerView, path="view")
    spec = Collector.FilterSpec(
        objectSet=[Collector.ObjectSpec(obj=view, skip=True, selectSet=[inside])],
        propSet=[Collector.PropertySpec(type=vim.VirtualMachine, pathSet=paths)],
    )
    options = Collector.RetrieveOptions(maxObjects=most)
    return content.propertyCollector.RetrievePropertiesEx([spec], options)


def test_paths_and_page_sizes_are_checked_and_a_token_serves_its_login_once(add):
    ours, theirs = (add().instance.RetrieveContent() for _ in range(2))
    for path in ("nmae", "config.cpus", "runtime.host.name", "config.hardware.device.key"):
        with pytest.raises(vmodl.query.InvalidProperty):
            retrieve(ours, [path])
    with pytest.raises(vmodl.fault.InvalidArgument):
        retrieve(ours, ["name"], most=0)
    page = retrieve(ours, ["config.hardware.numCPU", "snapshot"], most=1)
    (only,) = page.objects
    assert [(one.name, one.val) for one in only.propSet] == [("config.hardware.numCPU", 2)]
    with pytest.raises(vmodl.fault.InvalidArgument):
        theirs.propertyCollector.ContinueRetrievePropertiesEx(page.token)
    (second,) = ours.propertyCollector.ContinueRetrievePropertiesEx(page.token).objects
    assert second.obj != only.obj
    with pytest.raises(vmodl.fault.InvalidArgument):
        ours.propertyCollector.ContinueRetrievePropertiesEx(page.token)
