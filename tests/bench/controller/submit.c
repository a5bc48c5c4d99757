/* Usage: submit COUNT PREFIX ACCOUNTS [mixed]. Submits deferred jobs one after another, to the accounts PREFIX1 to
 * PREFIX<ACCOUNTS> in a scattered order. Prints how many were accepted, and the seconds that all took.
 * A mixed job asks for GPUs of any type on nodes of several kinds, and names no account and no time limit.
 */
#include <slurm/slurm.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **arguments)
{
	char account[64], *environment[] = { "PATH=/bin" };
	job_desc_msg_t job;
	submit_response_msg_t *response;
	long accepted = 0;
	double started;

	if (count < 4)
		return 2;
	slurm_init(NULL);
	slurm_init_job_desc_msg(&job);
	job.account = account;
	job.partition = "dcgp";
	job.name = "bench";
	job.script = "#!/bin/sh\n";
	job.environment = environment;
	job.env_size = 1;
	job.work_dir = "/tmp";
	job.user_id = getuid();
	job.group_id = getgid();
	job.num_tasks = job.min_cpus = 1;
	job.time_limit = 60;
	job.begin_time = time(NULL) + 7 * 24 * 3600;
	if (count > 4) {
		job.account = NULL;
		job.partition = "mixed";
		job.time_limit = NO_VAL;
		job.tres_per_node = SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0) ? "gres/gpu:2" : "gres:gpu:2";
	}

	started = seconds();
	for (long left = atol(arguments[1]); left; left--) {
		snprintf(account, sizeof(account), "%s%ld", arguments[2], 1 + left * 7919 % atol(arguments[3]));
		if (slurm_submit_batch_job(&job, &response) == SLURM_SUCCESS) {
			slurm_free_submit_response_response_msg(response);
			accepted++;
		}
	}
	printf("%ld %f\n", accepted, seconds() - started);
	return 0;
}
