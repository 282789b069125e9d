#include "cli/results/export.h"

#include "cli/problem.h"
#include "cli/results/atomic_file.h"
#include "cli/results/chart.h"
#include "cli/results/sheet.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An array of objects, each with the `file` to write. A chart's also has what chart_list gives. */
static json_t *list_files(const struct exports *exports, const json_t *rows)
{
	json_t *files = exports->svg_folder ? chart_list(rows) : json_array();
	for (size_t i = 0; i < json_array_size(files); i++) {
		json_t *chart = json_array_get(files, i);
		char file[PATH_MAX + 2 * RUN_NAME_MAX];
		snprintf(file, sizeof file, "%s/%s-%s.svg", exports->svg_folder, run_text(chart, "variant"),
		         run_text(chart, "kind"));
		json_object_set_new(chart, "file", json_string_nocheck(file));
	}
	/* JSON and CSV are written first, since the charts can be redrawn from them. A file name need not be UTF-8. */
	if (exports->csv)
		json_array_insert_new(files, 0,
		                      json_pack("{ss so}", "kind", "csv", "file", json_string_nocheck(exports->csv)));
	if (exports->json)
		json_array_insert_new(files, 0,
		                      json_pack("{ss so}", "kind", "json", "file", json_string_nocheck(exports->json)));
	return files;
}

static int make_folder(const char *folder, bool *made)
{
	*made = folder && mkdir(folder, ACCESSPERMS) == 0;
	if (!folder || *made || errno == EEXIST)
		return 0;
	return fail("cannot make the folder '%.300s': %s", folder, strerror(errno));
}

static int check_file(const json_t *files, size_t index, bool overwrite, const char *source)
{
	const char *file = run_text(json_array_get(files, index), "file");
	if (atomic_file_is_same(file, source))
		return fail("'%.300s' is the run that is being opened: export to another name", file);
	for (size_t i = 0; i < index; i++)
		if (atomic_file_is_same(file, run_text(json_array_get(files, i), "file")))
			return fail("'%.300s' is named by two exports", file);
	return atomic_file_check(file, overwrite);
}

int export_check(const struct exports *exports, const json_t *rows, const char *source)
{
	/* A write past `ulimit -f` should fail, and not kill the process and leave a temporary file behind. */
	signal(SIGXFSZ, SIG_IGN);
	bool made;
	int status = make_folder(exports->svg_folder, &made);
	json_t *files = list_files(exports, rows);
	if (exports->svg_folder && json_array_size(files) == (size_t) !!exports->json + !!exports->csv)
		status = fail("--export-svg has nothing to draw: it needs a latency or a bandwidth test");
	for (size_t i = 0; status == 0 && i < json_array_size(files); i++)
		status = check_file(files, i, exports->overwrite, source);
	json_decref(files);
	if (made)
		rmdir(exports->svg_folder);
	return status;
}

static int write_file(const json_t *entry, const json_t *run, uint64_t curve_size, bool overwrite)
{
	const char *kind = run_text(entry, "kind"), *file = run_text(entry, "file");
	char *bytes = NULL;
	size_t length = 0;
	FILE *memory = open_memstream(&bytes, &length);
	if (!memory)
		return fail("no memory for '%.300s'", file);
	if (strcmp(kind, "json") == 0)
		run_write_json(memory, run);
	else if (strcmp(kind, "csv") == 0)
		sheet_write(memory, run);
	else
		chart_draw(memory, entry, run, curve_size);
	bool complete = !ferror(memory);
	int status = fclose(memory) == 0 && complete ? 0 : fail("no memory for '%.300s'", file);
	if (status == 0 && length)
		status = atomic_file_write(file, overwrite, bytes, length);
	free(bytes);
	return status;
}

int export_run(const struct exports *exports, const json_t *run, uint64_t curve_size)
{
	bool made;
	int status = make_folder(exports->svg_folder, &made);
	json_t *files = list_files(exports, run_get(run, "results"));
	/* One file's failure is no reason to lose the measurements in the others. */
	for (size_t i = 0; i < json_array_size(files); i++)
		if (write_file(json_array_get(files, i), run, curve_size, exports->overwrite) < 0)
			status = FAILED;
	json_decref(files);
	return status;
}
