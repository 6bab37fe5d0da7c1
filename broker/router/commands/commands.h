/* Commands in JSON: those of operators and administrators, and a gateway's for its leases. This
 * room checks each one's form and rights, answers it or hands it on, and owns those that wait for
 * the journal. The router's thread. */
#pragma once

#include "broker/router/metrics/metrics.h"

struct commands;

/* Borrows its arguments. */
struct commands *commands_new(struct router_turn *turn, const worker_vector *workers,
                              struct tenants *tenants, struct sessions *sessions,
                              struct metrics *metrics);
void commands_free(struct commands *commands);

/* The answer or the failure goes to the command's stream, now or later. */
void commands_take(struct commands *commands, struct connection *connection,
                   const Wire__Command *command);
void commands_take_done(struct commands *commands, const Wire__TaskDone *done);
