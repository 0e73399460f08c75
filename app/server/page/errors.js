// A failure after which the page repeats the request.
export class ConnectionError extends Error {}
