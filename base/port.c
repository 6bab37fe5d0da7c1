#include "base/port.h"

#include <arpa/inet.h>
#include <unistd.h>

int port_reserve(int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (holder < 0)
        return -1;
    if (setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(holder, (struct sockaddr *)&address, size) ||
        getsockname(holder, (struct sockaddr *)&address, &size)) {
        close(holder);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return holder;
}
