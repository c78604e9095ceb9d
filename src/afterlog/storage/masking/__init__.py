"""Masking secrets before they are stored.

The rules are tables, and each row carries examples of what it must and must not mask:

- `provider_keys.py`: keys that are known by their prefix, such as `ghp_...`.
- `places.py`: passwords that are known by where they stand, such as `mysql -p...`.
- `forms.py`: the ways to give a value to a secret name, such as `password: ...`. `names.py` says
  which names are secret, and `values.py` which values could be a secret.

In an example, `<PW>` stands for a password, `<letters>` for one of letters only, and `<32>` for
32 random letters and digits, or `<32 hex>`, `<32 upper>` or `<32 digits>`. The tests fill them in,
and check every row.
"""
