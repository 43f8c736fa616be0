"""bench/run --decoder: a language model in pirc and in llama.cpp."""
