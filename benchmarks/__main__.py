"""`python -m benchmarks [NAME...]` runs each module here that has a `main`, or those named."""

import sys

import benchmarks
from wherry.util.discovery import modules

runnable = {m.__name__.rpartition(".")[2]: m for m in modules(benchmarks) if hasattr(m, "main")}
if unknown := set(sys.argv[1:]) - runnable.keys():
    sys.exit(f"no benchmark {min(unknown)}; choose from {', '.join(runnable)}")
for name in sys.argv[1:] or runnable:
    print(f"## {name}", flush=True)
    runnable[name].main()
