#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <unistd.h>

#include "base/system/port.h"

TestSuite(port, .timeout = 30);

static bool can_listen(int port, int reuses_address)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int server = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &reuses_address, sizeof(int)), 0);
    bool listens = !bind(server, (struct sockaddr *)&address, sizeof address) && !listen(server, 1);
    close(server);
    return listens;
}

Test(port, a_reserved_port_stays_taken_between_a_servers_runs)
{
    int port = 0, holder = port_reserve(&port);
    cr_assert_geq(holder, 0);
    for (int run = 0; run < 2; run++) {
        cr_assert_not(can_listen(port, false));
        cr_assert(can_listen(port, true));
    }
    close(holder);
}
