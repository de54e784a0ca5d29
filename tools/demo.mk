FLAMEGRAPH ?= $(shell command -v flamegraph.pl || echo /usr/share/perl5/Devel/NYTProf/flamegraph.pl)

.PHONY: demo
demo: $(B)/bin/profile ## profile Debian's xz and draw build/demo.svg (needs root)
	seq 1500000 > $(B)/demo.txt
	$(B)/bin/profile -f -F 499 -- xz -T2 --block-size=2MiB -f $(B)/demo.txt > $(B)/demo.folded
	perl $(FLAMEGRAPH) --title 'xz: stripped, and built without frame pointers' $(B)/demo.folded > $(B)/demo.svg
	@rm $(B)/demo.txt.xz
	@echo 'The flame graph is $(abspath $(B))/demo.svg. Open it in a browser.'
