/* libFuzzer's entry points, for the target that $FRESHET_FUZZ names. Its seeds are written to the
 * folder $FRESHET_CORPUS, if that is set. */
#include <stdio.h>

#include "base/invariant.h"
#include "tests/fuzz/mutate.h"
#include "tests/support/scratch.h"

// NOLINTBEGIN(readability-identifier-naming)
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static const struct corpus *corpus;

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *name = getenv("FRESHET_FUZZ"), *folder = getenv("FRESHET_CORPUS");
    corpus = corpus_open(name ? name : "");
    for (size_t i = 0; folder && i < corpus->seeds.count; i++) {
        FILE *file = fopen(scratch_printf("%s/seed-%zu", folder, i), "we");
        INVARIANT(file &&
                  fwrite(corpus->seeds.items[i].data, corpus->seeds.items[i].size, 1, file));
        (void)fclose(file);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    corpus->target->run(slice_of(data, size));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    struct random random = {.seed = seed};
    if (random_chance(&random, corpus->target->format == FORMAT_BYTES ? 80 : 25))
        return LLVMFuzzerMutate(data, size, capacity);
    struct buffer out = {0};
    mutate(corpus, &random, slice_of(data, size), &out);
    if (out.size && out.size <= capacity)
        memcpy(data, out.data, size = out.size);
    buffer_free(&out);
    return size;
}
// NOLINTEND(readability-identifier-naming)
