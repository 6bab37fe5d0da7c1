#include "tests/support/journal_story.h"

STORY_SUITE(tasks);

static size_t count_databases(const char *tenant)
{
    return story_task(WIRE__TASK__KIND__LIST_DATABASES, tenant, "", NULL)->n_databases;
}

static void set_storage_ceiling(uint64_t bytes)
{
    Wire__Ceilings ceilings = WIRE__CEILINGS__INIT;
    ceilings.has_storage_case = WIRE__CEILINGS__HAS_STORAGE_STORAGE;
    ceilings.storage = bytes;
    cr_assert_null(story_task(WIRE__TASK__KIND__SET_CEILINGS, "default", "", &ceilings)->error);
}

Test(tasks, databases_share_nothing_and_are_listed_by_tenant)
{
    COMMIT("put e a x");
    journal_fixture_attach(fixture, "default", "second");
    COMMIT("put e b y");
    journal_fixture_attach(fixture, "other", "default");
    journal_fixture_checkpoint(fixture);
    cr_assert_str_eq(text_entity(fixture, "e"), "");
    journal_fixture_attach(fixture, "default", "second");
    cr_assert_str_eq(text_entity(fixture, "e"), "b=y");
    cr_assert_eq(count_databases("default"), 2);
    cr_assert_eq(count_databases(""), 3);
}

Test(tasks, another_env_has_other_databases)
{
    COMMIT("put e a x");
    fixture->settings.env = "staging";
    journal_fixture_restart(fixture);
    cr_assert_eq(count_databases(""), 0);
    cr_assert_eq(journal_fixture_attach(fixture, "default", "default")->position, 0);
}

Test(tasks, a_dropped_database_is_gone_and_its_id_is_never_used_again)
{
    uint32_t id = fixture->database;
    COMMIT("put e a x");
    cr_assert_null(story_task(WIRE__TASK__KIND__DROP_DATABASE, "default", "default", NULL)->error);
    cr_assert_str_eq(text_entity(fixture, "e"), "query.history_unavailable");
    ASSERT_STARTS(text_commit(fixture, "put e a y"), "unavailable");
    cr_assert_not_null(
        story_task(WIRE__TASK__KIND__DROP_DATABASE, "default", "default", NULL)->error);
    journal_fixture_trim(fixture);
    journal_fixture_restart(fixture);
    cr_assert_gt(journal_fixture_attach(fixture, "default", "default")->id, id);
    cr_assert_eq(fixture->position, 0);
}

Test(tasks, the_storage_ceiling_lasts_and_lets_a_tenant_shrink)
{
    COMMIT("put e a x y z"); /* Ten bytes each. */
    set_storage_ceiling(15);
    journal_fixture_restart(fixture);
    cr_assert_eq(story_task(WIRE__TASK__KIND__GET_CEILINGS, "default", "", NULL)->ceilings->storage,
                 15);
    ASSERT_STARTS(text_commit(fixture, "assert e a w"), "tenant_backpressure");
    COMMIT("put e a v w");
    journal_fixture_attach(fixture, "default", "second");
    ASSERT_STARTS(text_commit(fixture, "assert e a w"), "tenant_backpressure");
    set_storage_ceiling(30);
    COMMIT("assert e a w");
}

Test(tasks, a_restored_backup_has_the_facts_and_the_secret_but_a_new_generation)
{
    COMMIT("put e a x");
    journal_fixture_checkpoint(fixture);
    COMMIT("put e b y");
    const char *backup = scratch_printf("%s/new/backup", scratch_folder());
    const Wire__TaskDone *done = story_task(WIRE__TASK__KIND__BACKUP, "", backup, NULL);
    cr_assert_null(done->error);
    uint64_t generation = done->databases[0]->generation;
    COMMIT("put e c later");
    uint8_t secret[STORE_SECRET_BYTES];
    struct error error;
    cr_assert_eq(store_read_secret(fixture->settings.data, secret, &error), 0);

    cr_assert_eq(store_restore(backup, fixture->settings.data, NULL, &error), ERROR_UNAVAILABLE);
    fixture->settings.data = scratch_folder();
    cr_assert_eq(store_restore(backup, fixture->settings.data, NULL, &error), 0, "%s",
                 error.message);
    journal_fixture_restart(fixture);
    cr_assert_neq(journal_fixture_attach(fixture, "default", "default")->generation, generation);
    cr_assert_str_eq(text_entity(fixture, "e"), "a=x b=y");
    cr_assert_arr_eq(store_secret(fixture->store).data, secret, sizeof secret);
}

Test(tasks, a_backup_never_overwrites_anything)
{
    const char *backup = scratch_folder();
    cr_assert_null(story_task(WIRE__TASK__KIND__BACKUP, "", backup, NULL)->error);
    cr_assert_eq(story_task(WIRE__TASK__KIND__BACKUP, "", backup, NULL)->error->code, ERROR_USAGE);
    struct error error;
    cr_assert_eq(store_restore(backup, scratch_folder(), NULL, &error), 0);
}
