/* Who may update a job. user2 is a coordinator of the account `a`, and user3 is an operator. */
#include "stub.h"

bool validate_operator(uid_t uid)
{
	return !uid || uid == uid_of("user3");
}

static bool coordinates(uint32_t uid, const char *account)
{
	return uid == uid_of("user2") && account && !strcmp(account, "a");
}

#if SINCE(23, 11)
bool assoc_mgr_is_user_acct_coord(void *database, uint32_t uid, char *account, bool is_locked)
{
	(void) is_locked;
#else
bool assoc_mgr_is_user_acct_coord(void *database, uint32_t uid, char *account)
{
#endif
	(void) database;
	return coordinates(uid, account);
}

bool may_update(uint32_t caller, const job_record_t *job, char *new_account)
{
	return validate_operator(caller) || caller == job->user_id ||
	       (coordinates(caller, job->account) && (!new_account || coordinates(caller, new_account)));
}
