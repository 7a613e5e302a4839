# The scanner that tests/image compares findings with.
setup-all: build/cache/osv-scanner/bin/osv-scanner

build/cache/osv-scanner/bin/osv-scanner:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/cache/osv-scanner --channel conda-forge osv-scanner=2.2.2
