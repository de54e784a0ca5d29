# NAME_PREFIX goes before each tool's name, because other packages have an offcputime and a trace(8).
NAME_PREFIX ?=

DEB_NAME_PREFIX ?= ws-

install_files = NAME_PREFIX='$(NAME_PREFIX)' tools/packaging/install-files $(1) '$(DESTDIR)$(PREFIX)' $(PROGRAMS) $(MAN_PAGES)

.PHONY: deps install uninstall static deb

deps: ## install the missing Debian packages for building, the demo and the tests
	@tools/packaging/install-packages build test

install: all ## install the tools, the manual and bash completion; takes DESTDIR, PREFIX and NAME_PREFIX
	@$(call install_files,add)

uninstall: ## remove what `make install` installed with the same settings
	@$(call install_files,remove)

static: | $(AFTER_DEPS) ## build tools that need no libraries into build/static/bin; they lack HTTP
	@$(MAKE) --no-print-directory B=$(B)/static CPPFLAGS='$(CPPFLAGS) -DIS_STATIC_BUILD' \
	    LDFLAGS='$(LDFLAGS) -static-pie -Wl,--strip-debug' all

deb: all ## build a Debian package into build/, with tools named ws-profile and so on
	@NAME_PREFIX='$(DEB_NAME_PREFIX)' tools/packaging/build-deb $(VERSION) $(B) $(PROGRAMS) $(MAN_PAGES)
