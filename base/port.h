/* A loopback TCP port that stays one server's through its restarts. A port that is merely found
 * free may go to any process before that server binds it. Any thread. */
#pragma once

/* Gives a socket that reserves `*port` until it is closed, or -1 with errno set. The kernel then
 * picks the port for no one, while a server that names it, with SO_REUSEADDR, can listen there. */
int port_reserve(int *port);
