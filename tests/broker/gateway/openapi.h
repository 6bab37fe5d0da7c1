/* Holds responses against the gateway's OpenAPI file. A mismatch fails the test. */
#pragma once

#include <jansson.h>

json_t *openapi_document(void);

/* The schema of the body, or of each event's data, that the file gives for this status of this
 * request, such as "GET /healthz?a=b". NULL if it gives no body, or knows no such request. */
json_t *openapi_schema(const char *request, int status);

void openapi_check(json_t *schema, json_t *value);
