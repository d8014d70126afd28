from wherry.runtime.exits import one_line_errors
from wherry.runtime.process import run_service
from worker.main import serve

with one_line_errors():
    run_service(serve)
