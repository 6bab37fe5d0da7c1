/* Prints the server's metrics as it publishes them: one topic, or all.
 *
 *   metrics workers
 */
#include <freshet.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    freshet_metrics *metrics = NULL;
    freshet_report report;
    freshet_error error;
    if (!freshet_metrics_open(NULL, argc > 1 ? argv[1] : NULL, &metrics, &error))
        while (!freshet_metrics_next(metrics, -1, &report, &error)) {
            printf("%s\t%s\n", report.topic, report.json);
            fflush(stdout);
        }
    fprintf(stderr, "%s\n", error.message);
    freshet_metrics_close(metrics);
    return 1;
}
