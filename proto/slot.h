/* The query with which a client waits for a PostgreSQL follower to pass an LSN. It has a row once
 * the follower of ?slot has passed ?wanted.
 *
 * The router admits it for a token with only the right `named`, so that a browser can read its own
 * writes. It knows it by this text, which is the compact form with sorted keys that requests have
 * on the wire. client-lib/js/src/lsn.js sends the same query. */
#pragma once

#define SLOT_REACHED_QUERY                                                 \
    "{\"find\":[\"?state\"],\"in\":[\"?slot\",\"?wanted\"],\"where\":["    \
    "[\"?slot\",\":pg_slot/lsn\",\"?lsn\"],[\">=\",\"?lsn\",\"?wanted\"]," \
    "[\"?slot\",\":pg_slot/state\",\"?state\"],[\"!=\",\"?state\",\"copying\"]]}"
