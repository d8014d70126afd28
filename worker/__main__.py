from wherry.exits import one_line_errors
from wherry.service import run_service
from worker.main import serve

with one_line_errors():
    run_service(serve)
