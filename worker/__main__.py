from worker.main import serve
from wherry.exits import one_line_errors
from wherry.service import run_service

with one_line_errors():
    run_service(serve)
