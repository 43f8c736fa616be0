"""Runs in Paddle what samples/generate has exported."""

import numpy as np


def greedy_tokens(program, empty_caches, prompt, count, stops):
    from harness.saved_program import SavedProgram, fresh_scope

    with fresh_scope():
        saved = SavedProgram(program)
        saved.load_weights(program)
        answer, new, caches = [], prompt, empty_caches
        while len(answer) < count:
            logits, *caches = saved.run([np.array([new]), np.array([len(new) - 1]), *caches])
            new = [int(logits.argmax())]
            if new[0] in stops:
                break
            answer += new
        return answer
