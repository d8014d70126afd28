"""Imports that convert their guest by the lab's stand-in, and users' Jobs."""

from tests.support.waiting import eventually
from wherry_lab.images import copy_sparse
from wherry_lab.kinds import CRON_JOB, POD
from wherry_lab.parts.containers.inside.converter import marked_offsets


def converted_once(raw):
    """What the stand-in makes of a disk."""
    copy_sparse(raw, marked := raw.with_suffix(".converted"))
    with marked.open("r+b") as file:
        for offset in marked_offsets(raw.stat().st_size):
            file.seek(offset)
            byte = file.read(1)[0]
            file.seek(offset)
            file.write(bytes([(byte + 1) % 256]))
    return marked


def stand_in(site, **behaviour):
    site.lab.containers.stand_in_for_conversion(site.namespace, **behaviour)


def conversions(site):
    """How many pods have begun to work on volumes."""
    return len(site.lab.host.timeline(f"conversions/{site.namespace}/"))


def is_halfway(one):
    def check():
        assert one.status.get("message", "").endswith("halfway"), one.status.get("message")
        return True

    eventually(check)


def add_cron_job(site, name, label="true"):
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": "tools"}]}
    template = {"spec": {"backoffLimit": 0, "template": {"spec": pod}}}
    metadata = {"namespace": site.namespace, "name": name}
    spec = {"schedule": "@yearly", "suspend": True, "jobTemplate": template}
    labels = {"wherry.dev/import-job": label}
    site.api.create(CRON_JOB, {"metadata": metadata | {"labels": labels}, "spec": spec})


def running_job_pods(site):
    selectors = {"labelSelector": "job-name", "fieldSelector": "status.phase=Running"}
    return site.api.list(POD, site.namespace, **selectors)


def end_job(site, exit_code=0):
    """Returns the variables that it was given."""
    (pod,) = eventually(lambda: running_job_pods(site))
    site.lab.kubelet.end_pod(site.namespace, pod["metadata"]["name"], exit_code)
    return {one["name"]: one.get("value") for one in pod["spec"]["containers"][0]["env"]}
