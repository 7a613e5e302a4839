/* The lists of sandboxes and of snapshots, a page at a time. A page's token is the serial number that it
 * starts at. */
#include "base/cleanup.h"
#include "server/e2b/accept.h"
#include "server/e2b/checkpoint.h"
#include "server/e2b/handlers.h"
#include "server/reply.h"

#include <inttypes.h>

#define AUTO_PAGE __attribute__((cleanup(page_free)))

enum {
    PAGE_MAX = 100
};

struct page {
    struct connection *client;
    struct buffer query_json, json;
    struct span query;
    uint64_t room, from;
    bool is_ascending, is_full;
};

static void page_free(struct page *page)
{
    buffer_free(&page->query_json);
    buffer_free(&page->json);
}

static int read_page(struct page *page, struct error *err)
{
    AUTO_BUFFER struct buffer order = { 0 };
    if (e2b_read_query(page->client->request.query, &page->query_json, &page->query, err) < 0 ||
        e2b_read_whole("limit", span_member(page->query, "limit"), UINT32_MAX, &page->room, err) < 0 ||
        e2b_read_whole("nextToken", span_member(page->query, "nextToken"), INT64_MAX, &page->from, err) < 0)
        return -1;
    page->room = page->room > 0 && page->room < PAGE_MAX ? page->room : PAGE_MAX;
    page->is_ascending =
        span_text(span_member(page->query, "order"), &order) && text_equal(order.data, "asc");
    return 0;
}

/* True if the item belongs on this page, in which case the caller adds it. */
static bool has_place(struct page *page, uint64_t serial)
{
    char token[24];
    if (page->from > 0 && (page->is_ascending ? serial < page->from : serial > page->from))
        return false;
    if (page->room > 0) {
        page->room--;
        buffer_add_text(&page->json, page->json.size > 0 ? "," : "[");
        return true;
    }
    text_format(token, sizeof token, "%" PRIu64, serial);
    response_add_header(page->client, "X-Next-Token", token);
    page->is_full = true;
    return false;
}

static void reply_page(struct page *page)
{
    buffer_add_text(&page->json, page->json.size > 0 ? "]" : "[]");
    reply_json(page->client, 200, &page->json);
}

/* True if the query does not have the parameter, or has this value for it. */
static bool allows(const struct page *page, const char *name, const char *value)
{
    AUTO_BUFFER struct buffer wanted = { 0 };
    return !span_text(span_member(page->query, name), &wanted) || text_equal(wanted.data, value);
}

/* The states may be in one parameter, with commas, or each in its own. */
static bool allows_state(const struct page *page, const char *state)
{
    AUTO_BUFFER struct buffer text = { 0 };
    struct span query = page->query;
    bool names_any = false;
    for (struct span key, value; span_next(&query, &key) && span_next(&query, &value);) {
        if (!span_text(key, &text) || !text_equal(text.data, "state") || !span_text(value, &text) ||
            text.size == 0)
            continue;
        if (strstr(text.data, state))
            return true;
        names_any = true;
    }
    return !names_any;
}

void e2b_list(const struct call *request)
{
    AUTO_PAGE struct page page = { .client = request->client };
    AUTO_BUFFER struct buffer filter = { 0 };
    struct e2b_account *account = e2b_account_of(request->client->tenant);
    struct error err;
    uint64_t after_ms = 0;
    if (!e2b_admit(request->client))
        return;
    if (read_page(&page, &err) < 0 ||
        e2b_read_filter(span_member(page.query, "metadata"), &filter, &err) < 0 ||
        e2b_read_time("startedAfter", span_member(page.query, "startedAfter"), &after_ms, &err) < 0) {
        reply_error(request->client, &err);
        return;
    }
    const struct e2b_sandbox *each =
        page.is_ascending ? TAILQ_FIRST(&account->sandboxes) : TAILQ_LAST(&account->sandboxes, e2b_sandboxes);
    for (; each && !page.is_full; each = page.is_ascending ? TAILQ_NEXT(each, in_account)
                                                           : TAILQ_PREV(each, e2b_sandboxes, in_account))
        if (each->phase != E2B_STARTING && !e2b_has_died(each) && each->started_ms >= after_ms &&
            allows_state(&page, e2b_state_name(each)) && allows(&page, "template", each->recipe.template) &&
            e2b_passes_filter(e2b_span_of(&each->recipe.metadata), record_of(&filter)) &&
            has_place(&page, each->serial))
            e2b_describe(each, false, &page.json);
    reply_page(&page);
}

void e2b_list_snapshots(const struct call *request)
{
    AUTO_PAGE struct page page = { .client = request->client };
    struct e2b_account *account = e2b_account_of(request->client->tenant);
    struct error err;
    if (read_page(&page, &err) < 0) {
        reply_error(request->client, &err);
        return;
    }
    page.is_ascending = false;
    e2b_drop_expired_snapshots(account);
    for (const struct e2b_snapshot *each = TAILQ_FIRST(&account->snapshots); each && !page.is_full;
         each = TAILQ_NEXT(each, in_account))
        if (allows(&page, "sandboxID", each->sandbox_id) && allows(&page, "name", each->name) &&
            has_place(&page, each->serial))
            e2b_describe_snapshot(each, &page.json);
    reply_page(&page);
}
