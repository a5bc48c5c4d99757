/* A call of job_submit or job_modify: who makes it, and how it is answered. */
#ifndef BURSAR_HOOK_H
#define BURSAR_HOOK_H

/* What a call of job_submit or job_modify says beside the request. */
struct bursar_call {
	bool by_root;
	bool continues; /* a later component of a heterogeneous job */
	bool holds;
	bool releases;
};

enum bursar_code {
	BURSAR_CODE_POLICY,
	BURSAR_CODE_ACCESS,
	BURSAR_CODE_ACCOUNT,
	BURSAR_CODE_PARTITION,
	BURSAR_CODE_PARTITION_CLOSED,
	BURSAR_CODE_QOS,
	BURSAR_CODE_TIME_LIMIT,
	BURSAR_CODE_TIME_MISSING,
	BURSAR_CODE_NODES,
	BURSAR_CODE_SHAPE,
	BURSAR_CODE_MEMORY,
	BURSAR_CODE_GRES,
	BURSAR_CODE_FEATURE,
	BURSAR_CODE_LICENSE
};

struct bursar_call bursar_read_call(const struct bursar_description *from, uint32_t caller);
void bursar_hold_at_submission(struct bursar_description *to);
void bursar_withdraw_release(struct bursar_description *to);
void bursar_tell(char **message, const char *text, bool is_update);
int bursar_error_number(enum bursar_code code);

#endif
