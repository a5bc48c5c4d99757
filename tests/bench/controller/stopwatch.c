/* Two job_submit plugins that time the ones between them: JobSubmitPlugins=start,X,stop. Build once with -DSTART.
 *
 * The second appends each time, in nanoseconds, to the file `stopwatch`. Asked about a job named "walk", it also
 * times a bare walk of the job list, which reads one field of each record, and appends that to the file `walks`.
 */
#include "config.h"

#include "src/slurmctld/slurmctld.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#ifndef STOPWATCH_FOLDER
#define STOPWATCH_FOLDER ""
#endif

const char plugin_name[] = "stopwatch";
const uint32_t plugin_version = SLURM_VERSION_NUMBER;

static long nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

int job_modify(void)
{
	return SLURM_SUCCESS;
}

/* The benchmark submits one job at a time, so the two halves can share a plain variable. */
#ifdef START
const char plugin_type[] = "job_submit/start";
long stopwatch_started;

int job_submit(void)
{
	stopwatch_started = nanoseconds();
	return SLURM_SUCCESS;
}
#else
const char plugin_type[] = "job_submit/stop";
extern long stopwatch_started;

static int count_pending(void *job, void *count)
{
	*(long *) count += IS_JOB_PENDING(((job_record_t *) job));
	return 0;
}

int job_submit(job_desc_msg_t *job)
{
	long lap = nanoseconds() - stopwatch_started, pending = 0;
	bool walks = job->name && !strcmp(job->name, "walk");
	static FILE *laps[2];

	if (walks) {
		lap = -nanoseconds();
		list_for_each_ro(job_list, count_pending, &pending);
		lap += nanoseconds();
	}
	if (!laps[walks])
		laps[walks] = fopen(walks ? STOPWATCH_FOLDER "walks" : STOPWATCH_FOLDER "stopwatch", "a");
	fprintf(laps[walks], "%ld\n", lap);
	fflush(laps[walks]);
	return SLURM_SUCCESS;
}
#endif
