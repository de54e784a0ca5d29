.PHONY: install

install: all ## install the tools and the manual under DESTDIR and PREFIX
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" $(PROGRAMS)
	for page in $(MAN_PAGES); do \
	    install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man$${page##*.}" "$$page" || exit; \
	done
