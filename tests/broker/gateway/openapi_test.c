/* The other tests check each response against the file; this one, that it leaves out no route. */
#include "tests/broker/gateway/openapi.h"

#include "broker/gateway/http/http.h"
#include "tests/broker/gateway/visitor.h"

TestSuite(openapi, .timeout = 120);

extern const struct http_route gateway_routes[];

Test(openapi, it_has_exactly_the_routes_of_the_gateway_which_serves_it)
{
    static const char *const methods[] = {[EVHTTP_REQ_GET] = "get",
                                          [EVHTTP_REQ_POST] = "post",
                                          [EVHTTP_REQ_PUT] = "put",
                                          [EVHTTP_REQ_DELETE] = "delete"};
    struct visitor stranger = {.gateway = server_start(NULL)};
    json_t *served = visit(stranger, "GET /openapi.json", NULL)->json;
    cr_assert(json_equal(served, openapi_document()));
    json_t *paths = json_object_get(served, "paths");
    for (const struct http_route *route = gateway_routes; route->path; route++)
        cr_expect_eq(json_object_del(json_object_get(paths, route->path), methods[route->method]),
                     0, "the file lacks %s %s", methods[route->method], route->path);
    const char *path;
    json_t *left;
    json_object_foreach (paths, path, left)
        cr_expect_eq(json_object_size(left), 0, "there is no route for %s", path);
}
