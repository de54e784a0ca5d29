.PHONY: demo picture

demo: $(B)/bin/profile $(B)/bin/stackview ## profile Debian's xz, and make a page to open (needs root)
	seq 1500000 > $(B)/demo.txt
	$(B)/bin/profile -F 499 --timeline -o $(B)/demo.json -- xz -T2 --block-size=2MiB -f $(B)/demo.txt
	@rm $(B)/demo.txt.xz
	$(B)/bin/stackview -q $(B)/demo.json
	$(B)/bin/stackview -q $(B)/demo.json -o $(B)/demo.svg
	$(B)/bin/stackview -q $(B)/demo.json -o $(B)/demo.html
	@echo 'Open $(abspath $(B))/demo.html in a browser.'

picture: $(B)/bin/profile ## draw man/picture.svg, for the README, from a run of Java's jar (needs root)
	$(B)/bin/profile -F 99 --where thread_name=jar -o man/picture.svg -- \
	    jar --create --file $(B)/picture.jar -C /usr include
	@rm $(B)/picture.jar
