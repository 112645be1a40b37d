/* Collects and writes JSON-RPC responses. See answers.h. */
#include "front/mcp/answers.h"

#include "base/io.h"

struct asb_mcp_answers {
    asb_mcp_output *output;
    bool is_batch;
    unsigned holders;
    asb_buf line;
};

asb_mcp_answers *asb_mcp_answers_new(asb_mcp_output *output, bool is_batch)
{
    asb_mcp_answers *answers = malloc(sizeof *answers);
    if (answers)
        *answers = (asb_mcp_answers){ .output = output, .is_batch = is_batch, .holders = 1 };
    return answers;
}

void asb_mcp_answers_add(asb_mcp_answers *answers, const char *id_json, const char *member,
                         json_t *value)
{
    ASB_AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
    json_decref(value);
    if (!text)
        return;
    pthread_mutex_lock(&answers->output->lock);
    asb_buf *line = &answers->line;
    if (answers->is_batch)
        asb_buf_add_str(line, line->size == 0 ? "[" : ",");
    asb_buf_add_str(line, "{\"jsonrpc\":\"2.0\",");
    if (id_json)
        asb_buf_printf(line, "\"id\":%s,", id_json);
    asb_buf_printf(line, "\"%s\":%s}", member, text);
    pthread_mutex_unlock(&answers->output->lock);
}

void asb_mcp_answers_hold(asb_mcp_answers *answers)
{
    __atomic_add_fetch(&answers->holders, 1, __ATOMIC_RELAXED);
}

void asb_mcp_answers_release(asb_mcp_answers *answers)
{
    if (__atomic_sub_fetch(&answers->holders, 1, __ATOMIC_ACQ_REL) > 0)
        return;
    asb_buf *line = &answers->line;
    if (line->size > 0)
        asb_buf_add_str(line, answers->is_batch ? "]\n" : "\n");
    /* A failed write needs no report: the reading thread sees the closed pipe too. */
    if (line->size > 0 && !line->failed) {
        pthread_mutex_lock(&answers->output->lock);
        asb_write_all(answers->output->fd, line->data, line->size);
        pthread_mutex_unlock(&answers->output->lock);
    }
    asb_buf_free(line);
    free(answers);
}
