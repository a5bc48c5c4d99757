/* A call of job_submit or job_modify: who makes it, and how it is answered. */
#include "slurm.h"

#include <stdio.h>
#include <stdlib.h>

struct bursar_call bursar_read_call(const struct bursar_description *description, uint32_t caller)
{
	const job_desc_msg_t *from = (const job_desc_msg_t *) description;

	return (struct bursar_call) {
		.by_root = !caller || caller == slurm_conf.slurm_user_id,
		.continues = from->het_job_offset && from->het_job_offset != NO_VAL,
		.holds = from->priority == 0,
		.releases = from->priority == INFINITE,
	};
}

void bursar_hold_at_submission(struct bursar_description *description)
{
	job_desc_msg_t *to = (job_desc_msg_t *) description;

	to->priority = 0;
	to->site_factor = HELD_AT_SUBMISSION;
}

void bursar_withdraw_release(struct bursar_description *description)
{
	((job_desc_msg_t *) description)->priority = NO_VAL;
}

void bursar_tell(char **message, const char *text, bool is_update)
{
	char *joined;

	/* On 22.05, job_modify has no such argument, and what stands in its place must not be touched. */
	if ((is_update && !SINCE(23, 2)) || !message)
		return;
	/* A plugin before ours may have had its say. */
	if (*message && asprintf(&joined, "%s\n%s", *message, text) >= 0) {
		xfree(*message);
		*message = xstrdup(joined);
		free(joined);
	} else if (!*message) {
		*message = xstrdup(text);
	}
}

/* sbatch retries on some errors, such as EAGAIN and ESLURM_NODES_BUSY. None of these is one. */
int bursar_error_number(enum bursar_code code)
{
	static const int numbers[] = {
		[BURSAR_CODE_POLICY] = ESLURM_ACCOUNTING_POLICY,
		[BURSAR_CODE_ACCESS] = ESLURM_ACCESS_DENIED,
		[BURSAR_CODE_ACCOUNT] = ESLURM_INVALID_ACCOUNT,
		[BURSAR_CODE_PARTITION] = ESLURM_INVALID_PARTITION_NAME,
		[BURSAR_CODE_PARTITION_CLOSED] = ESLURM_PARTITION_NOT_AVAIL,
		[BURSAR_CODE_QOS] = ESLURM_INVALID_QOS,
		[BURSAR_CODE_TIME_LIMIT] = ESLURM_INVALID_TIME_LIMIT,
		[BURSAR_CODE_TIME_MISSING] = ESLURM_MISSING_TIME_LIMIT,
		[BURSAR_CODE_NODES] = ESLURM_INVALID_NODE_COUNT,
		[BURSAR_CODE_SHAPE] = ESLURM_REQUESTED_NODE_CONFIG_UNAVAILABLE,
		[BURSAR_CODE_MEMORY] = ESLURM_INVALID_TASK_MEMORY,
		[BURSAR_CODE_GRES] = ESLURM_INVALID_GRES,
		[BURSAR_CODE_FEATURE] = ESLURM_INVALID_FEATURE,
		[BURSAR_CODE_LICENSE] = ESLURM_INVALID_LICENSES,
	};

	return numbers[code];
}
