# Builds ./classify with the pirc that pkg-config finds. For one in a folder of your own:
#   PKG_CONFIG_PATH=FOLDER/lib/pkgconfig make
MODEL ?= ../digits/json

PIRC := $(shell pkg-config --variable=pirc pirc)
CPPFLAGS += -I. $(shell pkg-config --cflags pirc)
LDLIBS += $(shell pkg-config --libs pirc)

classify: ../digits/main.c digits.o
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

# This writes digits.h too. digits.d lists the files of the model that pirc read.
digits.o:
	$(PIRC) compile "$(MODEL)" -o $@ --depfile digits.d

-include digits.d

clean:
	rm -f classify digits.o digits.h digits.d

.PHONY: clean
