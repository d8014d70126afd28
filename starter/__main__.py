from starter.main import serve
from wherry.runtime.exits import one_line_errors
from wherry.runtime.process import run_service

with one_line_errors():
    run_service(serve)
