/* Live functions: the services that offer them, the calls that they run, and the invalidations that
 * they are told of. Subscriptions to functions belong to fanout/, which reaches this room through
 * `functions_hooks`. The router's thread. */
#pragma once

#include "broker/router/fanout/function_view.h"

struct functions;
struct invalidation;

extern const struct function_hooks functions_hooks;

/* Borrows its arguments. Free it after all connections. */
struct functions *functions_new(struct router_turn *turn, const struct sessions *sessions,
                                const struct fanout *fanout);
void functions_free(struct functions *functions);

/* Makes this room's state for a database, if it is new. The other two free what the room has. */
void functions_attach(struct functions *functions, struct router_database *database);
void functions_detach(struct connection *connection);
void functions_forget_database(struct router_database *database);

/* Takes an Offer, an Outcome or a Settled. Fails if the connection cannot go on. */
int functions_take(struct connection *connection, const Wire__FromClient *message,
                   struct error *error);

/* At the end of each turn: places or ends calls, and sends new values to their subscribers. */
void functions_serve(struct functions *functions);
bool functions_are_pending(const struct functions *functions);

/* The keys that some commits invalidate, kept from their arrival until the journal has answered.
 * NULL if no service needs to hear of them, which the other two accept. */
struct invalidation *invalidation_new(struct router_database *database,
                                      const Wire__Commits *commits);
void invalidation_announce(const struct router_database *database,
                           const struct invalidation *invalidation, const Wire__Receipts *receipts);
void invalidation_free(struct router_database *database, struct invalidation *invalidation);
