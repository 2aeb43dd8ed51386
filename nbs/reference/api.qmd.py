"""---
title: API reference
---"""

from tango_nb.docs.api_reference import format_api_reference

print(format_api_reference())
