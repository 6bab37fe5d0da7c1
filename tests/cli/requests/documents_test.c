#include <criterion/criterion.h>

#include "cli/requests/documents.h"

TestSuite(documents, .timeout = 30);

/* Each document is written "line:text|". Where the reads end must make no difference. */
static void expect_documents(struct slice input, const char *expected)
{
    for (size_t step = 1; step <= input.size; step++) {
        struct documents documents = {0};
        struct buffer found = {0};
        for (struct slice rest = input; !documents.has_ended;) {
            struct error error;
            struct slice bytes = slice_take(&rest, step < rest.size ? step : rest.size);
            cr_assert_eq(documents_feed(&documents, bytes, &error), 0);
            for (struct document document; documents_next(&documents, &document);)
                buffer_printf(&found, "%zu:%s|", document.line, document.text);
        }
        cr_assert_str_eq(buffer_text(&found), expected, "%s", buffer_text(&found));
        buffer_free(&found);
        documents_free(&documents);
    }
}

#define EXPECT(input, expected) expect_documents(slice_of(input, sizeof(input) - 1), expected)

Test(documents, take_a_bom_crlf_blank_lines_and_no_last_newline)
{
    EXPECT("\xef\xbb\xbf{}\r\n\r\n  \n[1]", "1:{}|4:[1]|");
}

Test(documents, may_span_lines_however_they_are_indented)
{
    EXPECT("{\"a\": [\n{\"b\": \"}\\\"\"},\n{}\n]}\n{}\n",
           "1:{\"a\": [\n{\"b\": \"}\\\"\"},\n{}\n]}|5:{}|");
}

Test(documents, go_on_after_a_line_that_was_cut_short)
{
    EXPECT("{\"a\": 1\n{}\n", "1:{\"a\": 1|2:{}|");
    EXPECT("{\"a\": \"x\n{}\n", "1:{\"a\": \"x|2:{}|");
    EXPECT("{\"a\": [\n{}\n{}\n", "1:{\"a\": [|2:{}|3:{}|");
    EXPECT("{\"a\": [\n{}\n", "1:{\"a\": [|2:{}|");
    EXPECT("words\n{}}\n{}", "1:words|2:{}}|3:{}|");
}

Test(documents, a_broken_one_of_many_lines_is_still_one)
{
    EXPECT("{\n \"a\": \"x\n \"b\": 1\n}\n{}\n", "1:{\n \"a\": \"x\n \"b\": 1\n}|5:{}|");
}

Test(documents, a_nul_hides_nothing)
{
    EXPECT("{}\0x\n\0\n{}", "1:{}\032x|2:\032|3:{}|");
}
