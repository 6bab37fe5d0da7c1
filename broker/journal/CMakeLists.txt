add_library(freshet_journal STATIC database.c declare.c draft.c errand.c followers.c imports.c journal.c leases.c ledger.c registry.c
            relay.c resend.c tasks.c timekeeping.c vitals.c withhold.c writes.c)
target_link_libraries(freshet_journal PUBLIC freshet_gate PkgConfig::libczmq)
