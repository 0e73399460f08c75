"""Error responses in OpenAI's format."""

from starlette.responses import JSONResponse

ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(self, status_code: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.code = code
        self.param = param

    @property
    def fields(self) -> dict[str, str | None]:
        default_type = "server_error" if self.status_code >= 500 else "invalid_request_error"
        error_type = ERROR_TYPES.get(self.status_code, default_type)
        return {"message": str(self), "type": error_type, "param": self.param, "code": self.code}

    def build_response(self) -> JSONResponse:
        headers = {"Retry-After": "1"} if self.status_code in (429, 503) else {}
        return JSONResponse({"error": self.fields}, self.status_code, headers)
